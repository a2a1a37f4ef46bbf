"""Pictures of models whose observations lie on a grid."""
