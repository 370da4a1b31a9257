"""The rights that code uses, the least manifest for them, and what a manifest holds back.

`uses.check` reads the code, and so runs in the audit's pen. The rest sees only its results.
"""

from goosepen.tools.audit.permissions.comparison import Comparison, compare
from goosepen.tools.audit.permissions.containment import Containment, contains
from goosepen.tools.audit.permissions.least import Inference, infer, startable

__all__ = ["Comparison", "Containment", "Inference", "compare", "contains", "infer", "startable"]
