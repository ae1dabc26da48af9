# Your own CSV, Excel, Parquet, JSON Lines, ARFF, NPZ, MAT, IDX or LIBSVM files
defaults:
  - override /preprocess@_global_.preprocess: scale
_target_: data.table.table
data_dir: ${data_dir}  # relative file names start here
train: null
val: null              # null: hold out val_fraction of the training rows
test: null
label: null            # a column's name, or its position from 0; null: infer it
id: null               # likewise; false: there is none
task: null             # classification or regression; null: infer it
pos_label: null        # the positive class of binary metrics; null: 1, true or yes, else the rarer
sample_submission: null  # fixes the columns, row order and ids of submission.csv
group_column: null     # its values stay within one split; null: infer it; false: there is none
time_column: null      # validation rows follow training rows in it; likewise
val_fraction: 0.2
seed: 0                # of the hold-out alone, so that runs with any root seed compare
drop: []               # columns to leave out
categorical: []        # columns to encode as categories even where they hold numbers
keep: []               # columns to use even where they look like ids or copies of the label
header: null           # whether text files start with column names; null: infer it
day_first: null        # whether 01/02/2024 is in February, where no other date in its column tells
decimal_comma: null    # whether 1,234 is a decimal, where no other number in its file tells
encoding: utf-8        # of text files, such as latin-1, cp1252 or utf-16
delimiter: null        # one character, tab, or space for runs of whitespace; null: infer it
skip_rows: null        # lines above the header; null: infer titles and comments
sheet_name: null       # a sheet's name, or its position from 0; null: the first visible one
zero_based: null       # whether LIBSVM indices start at 0; null: yes if index 0 occurs in training
max_megabytes: 2000    # limit on the expanded size of a file
max_columns: 100000    # limit on the columns of a table
max_cell_length: 1000000  # limit on the characters of a cell
verbatim: false        # write ids and labels unchanged even where a spreadsheet would run them
