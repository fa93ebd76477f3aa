"""Progress messages of long operations. The command line prints them."""

import logging

LOGGER = logging.getLogger("whywhere")


def log_progress(message: str) -> None:
    LOGGER.info(message)
