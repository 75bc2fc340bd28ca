"""The HTML report. Each module builds the blocks that answer one of its questions, and `page` assembles them."""
