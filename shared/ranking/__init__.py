"""From histories to scored candidates: the one path of training, serving and explaining."""
