# Every path lies under `data_dir`. A summary is rewritten by each run; a model or a report gets
# a new directory. A dataset that is missing here takes its entry from the installed package.

videos_and_labels:  # those in corpus.root; without one, the sample, which is generated at this path
  type: fera_pipeline.datasets.places.CorpusDataset
  path: ${data_path:01_raw/sample}
  metadata: {kedro-viz: {layer: raw}}

store:
  type: fera_pipeline.datasets.places.StoreDataset
  path: ${data_path:store}
  cluster: ${cluster:}
  metadata: {kedro-viz: {layer: raw}}

corpus:
  type: fera_pipeline.datasets.summaries.TableSummary
  filepath: ${data_path:02_intermediate/corpus.csv}
  run: ${run_label:}
  metadata: {kedro-viz: {layer: intermediate}}

label_statistics:
  type: fera_pipeline.datasets.summaries.JSONSummary
  filepath: ${data_path:03_primary/label_statistics.json}
  run: ${run_label:}
  metadata: {kedro-viz: {layer: primary}}

clean_corpus:
  type: fera_pipeline.datasets.summaries.TableSummary
  filepath: ${data_path:03_primary/clean_corpus.csv}
  run: ${run_label:}
  metadata: {kedro-viz: {layer: primary}}

dropped_labels:
  type: fera_pipeline.datasets.summaries.TableSummary
  filepath: ${data_path:03_primary/dropped_labels.csv}
  run: ${run_label:}
  metadata: {kedro-viz: {layer: primary}}

splits:
  type: fera_pipeline.datasets.summaries.TableSummary
  filepath: ${data_path:03_primary/splits.csv}
  run: ${run_label:}
  metadata: {kedro-viz: {layer: primary}}

crops:
  type: fera_pipeline.datasets.summaries.ImageSummary
  filepath: ${data_path:04_feature/crops.png}
  run: ${run_label:}
  metadata: {kedro-viz: {layer: feature}}

flow:
  type: fera_pipeline.datasets.summaries.ImageSummary
  filepath: ${data_path:04_feature/flow.png}
  run: ${run_label:}
  metadata: {kedro-viz: {layer: feature}}

# An experiment is the end of a training pipeline's name, such as lstm_rgb or au.
"{experiment}_design":
  type: fera_pipeline.datasets.summaries.JSONSummary
  filepath: "${data_path:03_primary}/{experiment}/design.json"
  run: ${run_label:}
  metadata: {kedro-viz: {layer: intermediate}}

"{experiment}_crops":
  type: fera_pipeline.datasets.summaries.ImageSummary
  filepath: "${data_path:04_feature}/{experiment}/crops.png"
  run: ${run_label:}
  metadata: {kedro-viz: {layer: feature}}

"{experiment}_guides":
  type: fera_pipeline.datasets.summaries.ImageSummary
  filepath: "${data_path:04_feature}/{experiment}/guides.png"
  run: ${run_label:}
  metadata: {kedro-viz: {layer: feature}}

"{experiment}_flow":
  type: fera_pipeline.datasets.summaries.ImageSummary
  filepath: "${data_path:04_feature}/{experiment}/flow.png"
  run: ${run_label:}
  metadata: {kedro-viz: {layer: feature}}

"{experiment}_volumes":
  type: fera_pipeline.datasets.summaries.TableSummary
  filepath: "${data_path:05_model_input}/{experiment}/volumes.csv"
  run: ${run_label:}
  metadata: {kedro-viz: {layer: model_input}}

"{experiment}_features":
  type: fera_pipeline.datasets.summaries.TableSummary
  filepath: "${data_path:04_feature}/{experiment}/features.csv"
  run: ${run_label:}
  metadata: {kedro-viz: {layer: feature}}

"{experiment}_training_data":
  type: fera_pipeline.datasets.summaries.JSONSummary
  filepath: "${data_path:05_model_input}/{experiment}/training_data.json"
  run: ${run_label:}
  metadata: {kedro-viz: {layer: model_input}}

"{experiment}_history":
  type: fera_pipeline.datasets.summaries.TableSummary
  filepath: "${data_path:07_model_output}/{experiment}/history.csv"
  run: ${run_label:}
  metadata: {kedro-viz: {layer: model_output}}

"{experiment}_trials":
  type: fera_pipeline.datasets.summaries.TableSummary
  filepath: "${data_path:07_model_output}/{experiment}/trials.csv"
  run: ${run_label:}
  metadata: {kedro-viz: {layer: model_output}}

"{experiment}_scores":
  type: fera_pipeline.datasets.summaries.JSONSummary
  filepath: "${data_path:07_model_output}/{experiment}/scores.json"
  run: ${run_label:}
  metadata: {kedro-viz: {layer: model_output}}

"{experiment}_model":
  type: fera_pipeline.datasets.run_folders.ModelFolderDataset
  path: "${data_path:06_models}/train_{experiment}"
  run: ${run_name:}
  metadata: {kedro-viz: {layer: reporting}}

"{experiment}_report":
  type: fera_pipeline.datasets.run_folders.ReportDataset
  path: "${data_path:08_reporting}/train_{experiment}"
  run: ${run_name:}
  metadata: {kedro-viz: {layer: reporting}}

backbone_ranking:
  type: fera_pipeline.datasets.summaries.TableSummary
  filepath: ${data_path:07_model_output/backbone_ranking.csv}
  run: ${run_label:}
  metadata: {kedro-viz: {layer: model_output}}

label_stats_report:
  type: fera_pipeline.datasets.run_folders.ReportDataset
  path: ${data_path:08_reporting/label_stats}
  run: ${run_name:}
  metadata: {kedro-viz: {layer: reporting}}

compare_temporal_report:
  type: fera_pipeline.datasets.run_folders.ReportDataset
  path: ${data_path:08_reporting/compare_temporal}
  run: ${run_name:}
  metadata: {kedro-viz: {layer: reporting}}

compare_settings_report:
  type: fera_pipeline.datasets.run_folders.ReportDataset
  path: ${data_path:08_reporting/compare_settings}
  run: ${run_name:}
  metadata: {kedro-viz: {layer: reporting}}

shallow_deep_model:
  type: fera_pipeline.datasets.run_folders.ModelFolderDataset
  path: ${data_path:06_models/compare_shallow_deep}
  run: ${run_name:}
  metadata: {kedro-viz: {layer: reporting}}

shallow_deep_report:
  type: fera_pipeline.datasets.run_folders.ReportDataset
  path: ${data_path:08_reporting/compare_shallow_deep}
  run: ${run_name:}
  metadata: {kedro-viz: {layer: reporting}}

guided_stn_model:
  type: fera_pipeline.datasets.run_folders.ModelFolderDataset
  path: ${data_path:06_models/compare_guided_stn}
  run: ${run_name:}
  metadata: {kedro-viz: {layer: reporting}}

guided_stn_report:
  type: fera_pipeline.datasets.run_folders.ReportDataset
  path: ${data_path:08_reporting/compare_guided_stn}
  run: ${run_name:}
  metadata: {kedro-viz: {layer: reporting}}

select_backbone_report:
  type: fera_pipeline.datasets.run_folders.ReportDataset
  path: ${data_path:08_reporting/select_backbone}
  run: ${run_name:}
  metadata: {kedro-viz: {layer: reporting}}
