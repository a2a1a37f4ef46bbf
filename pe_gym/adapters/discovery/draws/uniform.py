from pe_gym.adapters.discovery.draws.continuous import Continuous

Uniform = Continuous
