train: items.csv
label_column: tags
