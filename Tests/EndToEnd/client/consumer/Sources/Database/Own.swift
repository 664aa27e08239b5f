public let file: String = #fileID
