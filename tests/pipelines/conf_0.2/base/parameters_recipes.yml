# The pipelines that have a recipe of their own. Each line shows a default: take its `#` away, or
# pass it as in --params au.preset=accurate.
#
# A recipe takes what you set under split, face, window, training, model.backbone and
# model.precision. The same groups under its own name, as in au.training.epochs, hold for it alone.

au:  # train_au; see docs/action-units.md
  # preset: fast                # accurate: ConvNeXt-T in colour at 224 px, for a GPU
  # start_from: null            # a model folder of train_au or train_expression, or `expression`
  # per_person_baseline: false  # score each face against its own mean in the recording
  # intensity: true             # learn it too, where the corpus has it
  # temporal_epochs: 4          # for the temporal layer, after the rest has trained
  # precision: int8
  # face: {size: 80, framing: tight}
  # window: {length: 5}
  # model:
  #   backbone: resnet18.tv_in1k
  #   stride: 16                # the backbone is cut where its map is this many times smaller
  #   colour: false
  #   input_size: null          # enlarge the crop to this
  #   regions: 3                # the side of the grid of region-wise layers; 0 is off
  #   relations: true
  #   temporal: true
  #   hidden_units: 128
  # augmentation:               # the largest of each change; 0 is off
  #   {mirror: true, rotation: 12, zoom: 0.15, shift: 0.06, colour: 0.15, light: 0.25, blur: 0.7, cover: 0}
  # training:
  #   {epochs: 6, windows_per_epoch: 20000, learning_rate: 0.002, backbone_rate_factor: 0.25,
  #    schedule: one_cycle, weight_decay: 0.05, batch_size: 32, monitor: last, patience: null}

emote:  # train_emote; see docs/action-units.md
  # protocol: by_subject        # post: a split by frame, raw brightness, no early stopping
  # kernel: 8
  # normalise_brightness: true
  # neutral_dropped: 0.88       # of the training frames that show no AU
  # precision: float32
  # face: {size: 96}
  # search:                     # the first trial takes the values set here; the rest are drawn
  #   {trials: 3, learning_rate: [1.0e-7, 1.0e-4], kernel: [3, 8], batch_size: [4, 128]}
  # training:
  #   {epochs: 125, learning_rate: 8.98e-5, backbone_rate_factor: 1, weight_decay: 0, batch_size: 25}

expression:  # train_expression; see docs/expressions.md
  # early_sizes: [48]           # smaller inputs for equal first parts of training
  # label_smoothing: 0.1
  # precision: int8
  # split: {validation_share: 0.03}
  # face: {size: 48, framing: tight}
  # model: {backbone: resnet18.tv_in1k, stride: 16, colour: false, input_size: 64}
  # augmentation: {cover: 0.2}  # otherwise as for au
  # training:
  #   {epochs: 26, learning_rate: 0.002, backbone_rate_factor: 1, kernel_rate: 0.007,
  #    schedule: one_cycle, weight_decay: 0.05, batch_size: 128, monitor: last, patience: null}

svm:  # train_deep_svm; see docs/expressions.md
  # croppings: [viola_jones, none]
  # strategies: [one_against_one, one_against_all]
  # kernels: [linear, rbf, polynomial]
  # c: [1.0e-6, 1.0e-5, 1.0e-4, 0.001, 0.01, 0.1, 1, 10]
  # most_frames: 3000           # drawn at random, beside the corpus's own test side; at most 20000
  # face: {framing: tight}
  # model:
  #   backbone: resnet18.tv_in1k  # any timm model, or alexnet
  #   weights: null             # a file of AlexNet's weights; null asks torchvision
  #   layers: [4, 5]            # for alexnet, 5 and 6
  #   input_size: 112           # for alexnet, always 224

shallow_deep:  # compare_shallow_deep; see docs/studies.md
  # models: [eigenfaces_svm, eigenfaces_network, gabor_svm, gabor_network, cnn, hierarchy]
  # most_frames: 30000          # drawn at random, beside the corpus's own test side
  # components: 65              # eigenfaces
  # gabor: {rounds: 1200, candidates: 300}  # of AdaBoost, and responses drawn in each round
  # svm: {kernels: [linear, rbf], c: [0.3, 1, 3, 10], most_frames: 10000}
  # split: {validation_share: 0.05}
  # augmentation: {mirror: true, rotation: 5, zoom: 0.05, shift: 0.06, colour: 0, light: 0, blur: 0}
  # training:
  #   {epochs: 10, learning_rate: 0.002, backbone_rate_factor: 1, kernel_rate: 0.02,
  #    schedule: one_cycle, weight_decay: 0.05, batch_size: 128, monitor: last, patience: null}

stn:  # compare_guided_stn; see docs/studies.md
  # models: [cnn, baseline, binary_v1, binary_v2, binary_v3, soft, dilated, saliency, patches, weighted]
  # all_folds: best             # who goes on after fold 1: the baseline and the best mask, every, or none
  # start_from: null            # this pipeline's model folder from another corpus
  # split: {folds: 5, stratified: true, validation_share: 0.1}
  # training:
  #   {epochs: 15, learning_rate: 0.003, backbone_rate_factor: 1, kernel_rate: 0.01,
  #    schedule: one_cycle, weight_decay: 0, batch_size: 128, monitor: accuracy, patience: 8}
