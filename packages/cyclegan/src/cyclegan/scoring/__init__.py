"""The distances behind the scores, and the network whose features they compare."""
