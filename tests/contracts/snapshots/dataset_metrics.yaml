bleu: [corpus]
chrf: [corpus]
classification: [accuracy, confusion, macro_f1, precision, recall]
