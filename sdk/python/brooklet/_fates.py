"""Ways for a record to end that are no errors."""


class Skip(Exception):  # noqa: N818
    """For an aggregate's `add` to raise, before it changes anything, if a record adds nothing.

    The record is counted as skipped.
    """


class Late(Exception):  # noqa: N818
    """For `on_record` to raise, with a reason, if a record is too far behind `Context.clock`.

    Whatever was done for the record is undone, and it goes to the pipeline's late records.
    """
