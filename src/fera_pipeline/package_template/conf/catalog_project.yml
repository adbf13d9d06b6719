subject_errors:
  type: pandas.CSVDataset
  filepath: ${data_path:08_reporting/subject_errors.csv}
