"""DICOM: frames from files, series from frames, and volumes and segmentations from series."""
