# Override any of these in conf/local/parameters.yml, or as --params training.epochs=5,seed=1
#
# A setting that is commented out shows the default of E1 to E6; parameters_recipes.yml shows where
# the other pipelines differ. Once set, it holds for every pipeline.

data_dir: data  # a run writes everything here; a relative path starts at the project directory
seed: 0
upload_face_images: false  # true lets reports on a remote MLflow server show faces
worst_errors: 0  # so many false positives and negatives of each label appear in the report, as faces

cluster:  # see docs/cluster.md
  address: null  # of a Ray cluster, as HOST:PORT or auto; null runs on this machine
  cores: 4       # for each task

cleaning:
  incomplete: mask  # mask: skip an unknown label alone. drop: skip every frame that has one
  shuffle: false    # a control: with labels shuffled among frames, scores must fall to chance

split:
  # folds: null          # null: the corpus's own partition or folds, or else test_share
  # stratified: false    # give each of those folds the same share of each label
  # file: null           # a table of subject and fold, which fixes the folds (docs/corpora.md#splits)
  # fold: null           # train and test only this fold, from 1
  # seed: 0              # draws the folds and the validation subjects; `seed` does not
  test_share: 0.2
  # validation_share: 0.2  # of the subjects not tested; they choose epoch and thresholds
  protocol: held_out     # select_on_test chooses them on the test subjects, as the thesis did

face:
  method: null         # foreground, yunet, viola_jones or none; null is the format's own
  # size: 112          # of a crop, in pixels
  # framing: usual     # tight frames a found face as FER-2013 does
  sequence_size: null  # another size for the LSTM and 3D models

# augmentation: {zoom: 0.15}  # any key turns it on for every network; see `au` in parameters_recipes.yml

flow:
  preset: fast              # fast: DIS. faithful: Farneback with the thesis's settings
  scale: fixed              # per_frame stretches each frame's motion to full brightness
  full_speed: 0.4           # for the fixed scale: crop widths a second at full brightness
  remove_head_motion: true

window:
  # length: 15        # frames
  label_at: centre    # end: a causal window, which needs no later frame
  frame_rate: null    # null: the rate that most frames have; other video is sampled to it
  padding: replicate  # or black, past a clip's end or a gap
