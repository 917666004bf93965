"""Run the notebooks of docs/teaching/ in Jupyter, and store their results and pictures.

    python validation/lessons.py [NUMBER ...] [--write]

Without --write, the notebooks that have been run go to build/.
"""

import nbformat
from nbclient import NotebookClient
from publish import DOCS, DRAFTS, command_line, writing

if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument(
        "numbers", nargs="*", type=int, metavar="NUMBER", help="lessons to run; all by default"
    )
    numbers = parser.parse_args().numbers
    folder = DOCS / "teaching" if writing() else DRAFTS
    folder.mkdir(exist_ok=True)
    for number, file in enumerate(sorted((DOCS / "teaching").glob("*.ipynb")), 1):
        if number in numbers or not numbers:
            notebook = nbformat.read(file, as_version=4)
            NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute()
            notebook.metadata.language_info = {"name": "python"}  # The rest describes this machine.
            nbformat.write(notebook, folder / file.name)
            print(f"Saved {folder / file.name}", flush=True)
