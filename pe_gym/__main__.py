"""``python -m pe_gym`` is the ``pe-gym`` command."""

from pe_gym.cli import main

if __name__ == "__main__":
    main()
