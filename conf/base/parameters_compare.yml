compare:  # compare_temporal
  experiments: [E1, E2, E3, E4, E5, E6]
  replicas: 5
  grid:  # any training, model or window setting; these win over the plain ones; null drops one
    training:
      learning_rate: [0.0003, 0.001]
    model:
      dropout: [0.1, 0.5]

ablation:  # compare_settings; see docs/own-project.md
  pipeline: train_lstm_rgb  # any training pipeline
  replicas: 3               # seeds, counted up from `seed`
  grid: {}                  # such as {training: {learning_rate: [0.0003, 0.001]}}

selection:  # select_backbone
  backbones:
    - resnet50.tv_in1k
    - resnet50.a1_in1k
    - resnet18.tv_in1k
    - densenet121.tv_in1k
    - efficientnet_b0.ra_in1k
    - mobilenetv3_large_100.ra_in1k
  most_frames: 10000  # in each split of a fold; more are subsampled
