# docs/corpora.md and docs/own-labels.md describe the formats.
corpus:
  format: fera17
  root: null              # the unpacked download; null is the generated sample
  aus: null               # such as "AU04 AU12", or all, or standard; null is AU12 where it is coded
  threshold: null         # the least intensity that counts as present; null is the format's own
  model_labelled: false   # true if a model made the labels, so that reports say so
  landmarks: false        # also read the owners' landmarks (ck_plus, affectnet)
  frame_rate: 25          # of corpora that come as numbered images

  views: [6]              # fera17: from 1 to 9, of which 6 is frontal
  cameras: [left, right]  # disfa
  agreement: 50           # amfed: the least percentage of coders that counts as present
  smile_as_au12: false    # amfed: take its Smile column as AU12
  neutral_first: false    # ck_plus: label the first frame of each sequence as neutral
  fer_plus: false         # fer2013: take the FER+ majority vote as the label

  # A lab's own files: table, elan, openface.
  first_frame: null       # the number of a video's first frame, 0 or 1; null is 0, unless in doubt
  gaps: null              # what is unmarked is unknown or absent; null is unknown, unless in doubt
  subject_from: null      # folder, prefix or name of the video, where no file names the subject
  rename: {}              # a heading or tier, and what it stands for: {smile: AU12}
  codes: {}               # a value, and what it stands for: {strong: D}
  people: own             # equal subject names are one person only in corpora that share this

  # Further corpora, each with the settings above: corpus.test_on.disfa.root=...
  train_also: {}
  test_on: {}
