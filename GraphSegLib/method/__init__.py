"""The interface between the two segmentation methods and the rest: what each takes and gives."""
