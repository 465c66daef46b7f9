"""Images, meshes, graphs and poses in LPS millimetres, for 2D and 3D alike."""
