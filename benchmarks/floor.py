"""A lower bound on a report's time: papermill, the imports, twelve trivial plots and an export."""

import nbconvert
import nbformat
import papermill

IMPORTS = """
import pandas, scipy.stats, xgboost
from matplotlib import pyplot
from statsmodels.genmod.generalized_linear_model import GLM
"""

if __name__ == "__main__":
    cells = [nbformat.v4.new_code_cell(source) for source in [IMPORTS, *["pyplot.plot([1, 2, 3]);"] * 12]]
    notebook = nbformat.v4.new_notebook(cells=cells)
    executed = papermill.execute_notebook(notebook, None, kernel_name="python3", language="python", progress_bar=False)
    nbconvert.HTMLExporter(template_name="basic").from_notebook_node(executed)
