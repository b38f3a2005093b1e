apiVersion: v2
name: b4-app
description: Runs the image of a b4c server bundle
version: 0.1.0
kubeVersion: ">=1.27.0-0"
