"""Reading and editing results in the test host's scene."""

import numpy as np
import slicer


def voxels(result):
    segmentation = result.segmentation
    identifier = segmentation.GetSegmentation().GetNthSegmentID(0)
    return slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, identifier, result.volume) > 0


def erase_top_half(result):
    mask, segmentation = voxels(result), result.segmentation
    mask[len(mask) // 2 :] = False
    identifier = segmentation.GetSegmentation().GetNthSegmentID(0)
    slicer.util.updateSegmentBinaryLabelmapFromArray(mask.astype(np.uint8), segmentation, identifier, result.volume)
    return mask
