from .checking import check as check
from .report import CheckReport as CheckReport
from .report import FileReport as FileReport
from .report import Finding as Finding
