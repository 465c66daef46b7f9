"""Images, meshes, graphs, curves and poses in LPS millimetres, for 2D and 3D alike."""
