from .predict.command import write_results as write_results
from .predict.workers import WorkerPool as WorkerPool
from .predict.workers import process as process
from .predict.workers import report_failures as report_failures
