# A top-level group is yours if one of your nodes takes it as an input, as in params:error_analysis.
error_analysis:
  subject_count: 3
