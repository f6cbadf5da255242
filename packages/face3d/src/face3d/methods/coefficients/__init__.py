"""The method of Deng et al. (2019): a network regresses the coefficients, and learns through the renderer."""
