"""The painter of the preset `best`, which edits its input using the features of a frozen pretrained encoder."""
