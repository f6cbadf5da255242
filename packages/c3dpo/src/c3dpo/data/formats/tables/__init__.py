"""Tables of coordinates, in CSV and HDF5 files."""
