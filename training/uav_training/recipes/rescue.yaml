# The shipped default model: people in wild country. `uav-train compose` makes `composed`.
base: aerial
classes: [person]
init: aerial
data:
  train:
    - {path: composed, share: 0.52}
    - {path: visdrone/train, share: 0.42, scale: 1.2}
    - {path: heridal/train, share: 0.06, scale: 0.5}
augment:
  scale: [0.6, 1.65]
  rotate_deg: 180
  on_object: 0.5
  mosaic: 0.8
  calm_share: 0
  hue: 0.04
  saturation: 0.5
  value: 0.35
  contrast: 0.3
  colour_cast: 0.08
  blur: 0.15
  noise: 0.3
  min_box_px: 10
  max_boxes: 96
train:
  learning_rate: 0.0025
deploy:
  default_long_side_px: 2000
  min_default_scale: 0.4
  max_default_scale: 1.0
  nms_iou: 0.4
  working_score: 0.325
