"""What every layer above uses: errors, files, processes, limits and progress."""

from mlinline.errors import MlinlineError
from mlinline.support.formats import Format, plain
from mlinline.support.limits import Limits
from mlinline.support.outputs import publish, require_outside, require_replaceable
from mlinline.support.progress import SILENT, Progress
