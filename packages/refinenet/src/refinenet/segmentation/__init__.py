"""Classes, and the steps between an image and its class map."""
