"""One training step of resnet18, on 4 images of 224 x 224. Written out, it needs no torchvision."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn


def convolution(inputs, outputs, size, stride=1):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = convolution(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = convolution(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        shortcut = [convolution(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*shortcut * (stride > 1))

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        y += self.downsample(x)
        return y.relu_()


model = nn.Sequential()
model.conv1, model.bn1 = convolution(3, 64, 7, 2), nn.BatchNorm2d(64)
model.relu, model.pool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
for number, (before, width) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
    model.add_module(f"layer{number}", nn.Sequential(Block(before, width), Block(width, width)))
model.average, model.flatten, model.fc = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))

optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
images, labels = torch.randn(4, 3, 224, 224), torch.randint(1000, (4,))
loss = nn.functional.cross_entropy(model(images), labels)
loss.backward()
optimizer.step()
