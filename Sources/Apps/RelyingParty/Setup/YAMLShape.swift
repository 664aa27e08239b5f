internal import CYAML

/// Refuses the shapes of YAML whose cost outgrows their size, before libyaml builds a tree of them.
///
/// libyaml looks at every open bracket for each token, and at every anchor for each further one. An alias costs its
/// reader as much as what it stands for.
struct YAMLShape {
    private static let mostDepth: Int = 64
    private static let mostAnchors: Int = 1000

    /// Of the text so far with its aliases written out: one for each node, and the bytes of its values.
    private var size: Int = 0
    private var aliased: Int = 0
    private var anchors: Int = 0
    private var sizes: [String: Int] = [:]
    private var open: [(anchor: String?, start: Int)] = []

    /// It stops at a fault in the syntax, which loading then finds and reports.
    static func check(_ text: YAMLText) throws {
        try text.parsing { parser in
            var shape = YAMLShape()
            var event = yaml_event_t()
            while yaml_parser_parse(parser, &event) == 1, event.type != YAML_STREAM_END_EVENT {
                defer { yaml_event_delete(&event) }
                shape.add(event)
                if let excess = shape.excess {
                    throw text.fault(
                        inLine: event.start_mark.line, "the file is past the limit of \(excess)",
                        "Write the settings out more plainly.")
                }
            }
        }
    }

    private var excess: String? {
        if open.count > Self.mostDepth { return "\(Self.mostDepth) levels of nesting" }
        if anchors > Self.mostAnchors { return "\(Self.mostAnchors) anchors" }
        return aliased > YAMLText.mostBytes ? "\(YAMLText.mostBytes) bytes that aliases may repeat" : nil
    }

    private mutating func add(_ event: yaml_event_t) {
        switch event.type {
        case YAML_SEQUENCE_START_EVENT: begin(event.data.sequence_start.anchor)
        case YAML_MAPPING_START_EVENT: begin(event.data.mapping_start.anchor)
        case YAML_SEQUENCE_END_EVENT, YAML_MAPPING_END_EVENT: end()
        case YAML_SCALAR_EVENT:
            begin(event.data.scalar.anchor)
            size += event.data.scalar.length
            end()
        case YAML_ALIAS_EVENT:
            let repeated = sizes[String(cString: event.data.alias.anchor)] ?? 0
            size += repeated
            aliased += repeated
        default: break
        }
    }

    private mutating func begin(_ name: UnsafeMutablePointer<yaml_char_t>?) {
        let anchor = name.map { String(cString: $0) }
        open.append((anchor, size))
        size += 1
        guard let anchor else { return }
        anchors += 1
        // An alias inside its own anchor repeats without end.
        sizes[anchor] = YAMLText.mostBytes + 1
    }

    private mutating func end() {
        if let node = open.popLast(), let anchor = node.anchor { sizes[anchor] = size - node.start }
    }
}
