"""The method of `best`: it trains the factorisation, and then a depth regressor on new views of its shapes."""
