server:
  mlflow_tracking_uri: sqlite:///${data_path:mlflow.db}  # null takes MLFLOW_TRACKING_URI

tracking:
  experiment:
    name: fera_pipeline
    create_experiment_kwargs:
      artifact_location: ${data_path:mlflow_artifacts}
      tags:
        mlflow.experimentKind: custom_model_development  # the UI opens on the runs
  disable_tracking:
    # Nothing here turns autologging on, and turning it off imports every library that it knows.
    disable_autologging: false
