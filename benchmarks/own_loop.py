"""A plain PyTorch loop on `load_dataset`: python benchmarks/own_loop.py CORPUS"""

import sys

import timm
import torch
from torch.utils.data import DataLoader

from fera_pipeline import evaluate_predictions, load_dataset

options = {"aus": "AU25", "fold": 1, "fold_count": 3, "parameters": {"face.size": 64}}
train, test = (load_dataset(sys.argv[1], split=split, **options) for split in ("train", "test"))
torch.manual_seed(0)
network = timm.create_model("resnet18.tv_in1k", pretrained=True, num_classes=1)
optimizer = torch.optim.AdamW(network.parameters(), 3e-4)
for _ in range(3):
    for batch in DataLoader(train, 32, shuffle=True, drop_last=True):
        logits, labels = network(batch["frames"][:, 0] / 127.5 - 1), batch["labels"]
        known = ~labels.isnan()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits[known], labels[known])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
network.eval()
with torch.no_grad():
    outputs = [network(batch["frames"][:, 0] / 127.5 - 1) for batch in DataLoader(test, 64)]
predictions = test.build_predictions(torch.cat(outputs).sigmoid())
print(evaluate_predictions(predictions).test["AU25"])
