"""The values of a fixed policy: linear methods, and the choice between them."""
