name: ctc-tool
display_name: ctc-tool
contributions:
  commands:
    - id: ctc-tool.get_reader
      python_name: ctc_tool.napari.reader:get_reader
      title: Open a tracking result
    - id: ctc-tool.create_tracking_widget
      python_name: ctc_tool.napari.widget:TrackingWidget
      title: Track cells
  readers:
    - command: ctc-tool.get_reader
      accepts_directories: true
      filename_patterns: ["*_track.txt"]
  widgets:
    - command: ctc-tool.create_tracking_widget
      display_name: Track cells
