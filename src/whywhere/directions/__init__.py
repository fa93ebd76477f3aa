"""Whether a GLM agrees with the direction of the drivers."""
