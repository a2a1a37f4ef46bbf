"""Values of a policy, estimated from episodes."""
