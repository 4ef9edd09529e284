"""Learning from tables: the averaging and calibration of ensembles."""
