version: 1
disable_existing_loggers: false

formatters:
  plain:
    format: "%(levelname)s: %(message)s"

handlers:
  console:
    class: logging.StreamHandler
    formatter: plain
    level: WARNING  # with INFO here and below, every node and dataset is shown
    stream: ext://sys.stderr

loggers:
  kedro:
    level: WARNING
  # These two repeat an error that is about to be shown anyway.
  kedro.pipeline.node:
    level: CRITICAL
  kedro.runner:
    level: CRITICAL
  huggingface_hub:
    propagate: false  # it has a handler of its own

root:
  level: WARNING
  handlers: [console]
