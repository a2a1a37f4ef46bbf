"""The checker for students' dynamic programming."""

from pe_gym.coursework.checking import check, check_loaded
from pe_gym.coursework.report import CheckReport, Finding

__all__ = ["CheckReport", "Finding", "check", "check_loaded"]
