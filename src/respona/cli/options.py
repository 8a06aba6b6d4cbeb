"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

RunOut = Annotated[Path, Parameter(help="The run folder to write.")]
Overwrite = Annotated[bool, Parameter(help="Replace an earlier result at --out.")]
Report = Annotated[bool, Parameter(negative="--no-report", help="Write report.html.")]
FLATTENED = Parameter(name="*")  # a settings schema's fields become the command's options
Images = Annotated[
    Path, Parameter(help="An .npy that --column indexes, or a folder or zip of the files that it names.")
]
