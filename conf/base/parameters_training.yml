# parameters.yml says what a setting that is commented out means.

model:
  # backbone: resnet50.tv_in1k  # any timm model, with the tag of its weights
  # weights: null             # a file to use instead of those weights; see docs/own-models.md
  # head: null                # the import path of your own head
  trainable_stages: 0         # from the last; a ResNet has 5. The 3D models train at least 1
  detail_grid: 3              # also describe a frame by its stride-8 maxima on this grid; 0 is off
  precision: null             # of frozen stages: int8 or float32; null is int8 for a ResNet on a CPU
  fusion: none                # RGB and flow together: channels, stacked or two_stream
  recurrence: motion          # an LSTM on frame differences; lstm or convlstm on the features
  feature_noise: 0.1          # on frozen features in training, times sqrt(features / subjects)
  view_experts: false         # a classifier of the view, and an expert for each view and AU
  hidden_units: 256           # an LSTM that reads from both ends has half of them each way
  dropout: 0.3
  normalise: true             # pixels as for ImageNet, and features over the training frames
  softmax_units: 0            # above 0, a softmax layer is the CNN's hidden layer, as in the thesis

training:
  device: auto                 # cpu, cuda or mps; auto takes an NVIDIA GPU if one works
  processes: 1                 # above 1, a network trains on so many GPUs of one machine
  mixed_precision: true        # on a GPU, and on a CPU that has bfloat16
  # epochs: 20                 # at most
  # windows_per_epoch: null    # at most: a new draw each epoch, and a fixed one for its validation
  # learning_rate: 0.0003
  # backbone_rate_factor: 0.3  # the rate of trainable backbone stages, relative to learning_rate
  # kernel_rate: 0             # above 0, Muon turns the backbone's kernels by this much a step
  # schedule: constant         # one_cycle: the rates rise quickly, then fall to nothing
  # weight_decay: 0.01
  # momentum: 0.9              # Adam's first beta
  # batch_size: 64             # windows
  # run_length: 16             # consecutive windows that are drawn together and share their frames
  # class_weighting: true
  # monitor: auc               # validation auc, f1, loss or, for classes, accuracy; or last
  # patience: 4                # stop after this many epochs without a gain; null never stops early
  # slow_down_after: null      # divide the rate by 10 after this many
  # loss: null                 # an import path, or {path: ..., <argument>: ...}; see docs/training.md
  # optimizer: null            # the same; null is AdamW
  # threshold: null            # null: the best validation F1, shrunk toward 0.5
