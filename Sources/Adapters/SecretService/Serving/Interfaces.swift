import DBus

/// A call whose arguments have the signature of its method.
struct Request {
    let call: BusCall
    let object: ObjectPath
    let arguments: BusValue

    func string(_ index: Int) -> String { arguments[index]?.string ?? "" }

    func paths(_ index: Int) -> [String] { arguments[index]?.list?.compactMap(\.string) ?? [] }
}

/// An interface as the bus sees it. Dispatch and introspection both read this, so they cannot disagree.
struct Interface {
    struct Method {
        let name: String
        let takes: [String]
        let gives: [String]
        /// Nil if the reply is sent otherwise.
        let run: (Provider) -> (Request) throws -> [BusValue]?

        init(
            _ name: String, _ takes: [String], _ gives: [String],
            _ run: @escaping (Provider) -> (Request) throws -> [BusValue]?
        ) {
            self.name = name
            self.takes = takes
            self.gives = gives
            self.run = run
        }
    }

    private static let secret: String = "(oayays)"
    static let writable: Set<String> = ["Label", "Attributes"]

    let name: String
    var methods: [Method]
    /// With their signatures.
    var properties: KeyValuePairs<String, String> = [:]
    var signals: KeyValuePairs<String, [String]> = [:]

    /// An object's own, and that of its properties.
    static func all(of object: ObjectPath) -> [Interface] {
        [
            Interface(of: object),
            Interface(
                name: Bus.propertiesInterface,
                methods: [
                    Method("Get", ["s", "s"], ["v"], Provider.getProperty),
                    Method("GetAll", ["s"], ["a{sv}"], Provider.getAllProperties),
                    Method("Set", ["s", "s", "v"], [], Provider.setProperty),
                ], signals: ["PropertiesChanged": ["s", "a{sv}", "as"]]),
        ]
    }

    init(of object: ObjectPath) {
        switch object {
        case .service:
            name = Names.service
            methods = [
                Method("OpenSession", ["s", "v"], ["v", "o"], Provider.openSession),
                Method("CreateCollection", ["a{sv}", "s"], ["o", "o"], Provider.createCollection),
                Method("SearchItems", ["a{ss}"], ["ao", "ao"], Provider.searchEverywhere),
                Method("Unlock", ["ao"], ["ao", "o"], Provider.unlock),
                Method("Lock", ["ao"], ["ao", "o"], Provider.lock),
                Method("GetSecrets", ["ao", "o"], ["a{o\(Self.secret)}"], Provider.getSecrets),
                Method("ReadAlias", ["s"], ["o"], Provider.readAlias),
                Method("SetAlias", ["s", "o"], [], Provider.setAlias),
            ]
            properties = ["Collections": "ao"]
            signals = ["CollectionCreated": ["o"], "CollectionDeleted": ["o"], "CollectionChanged": ["o"]]
        case .collection:
            name = Names.collection
            methods = [
                Method("Delete", [], ["o"], Provider.deleteCollection),
                Method("SearchItems", ["a{ss}"], ["ao"], Provider.searchCollection),
                Method("CreateItem", ["a{sv}", Self.secret, "b"], ["o", "o"], Provider.createItem),
            ]
            properties = ["Items": "ao", "Label": "s", "Locked": "b", "Created": "t", "Modified": "t"]
            signals = ["ItemCreated": ["o"], "ItemDeleted": ["o"], "ItemChanged": ["o"]]
        case .item:
            name = Names.item
            methods = [
                Method("Delete", [], ["o"], Provider.deleteItem),
                Method("GetSecret", ["o"], [Self.secret], Provider.getSecret),
                Method("SetSecret", [Self.secret], [], Provider.setSecret),
            ]
            properties = ["Attributes": "a{ss}", "Label": "s", "Locked": "b", "Created": "t", "Modified": "t"]
        case .session:
            name = Names.session
            methods = [Method("Close", [], [], Provider.closeSession)]
        case .prompt:
            name = Names.prompt
            methods = [Method("Prompt", ["s"], [], Provider.prompt), Method("Dismiss", [], [], Provider.dismiss)]
            signals = ["Completed": ["b", "v"]]
        case .portal:
            name = Names.portalBackend
            methods = [Method("RetrieveSecret", ["o", "s", "h", "a{sv}"], ["u", "a{sv}"], Provider.retrieveSecret)]
            properties = ["version": "u"]
        }
    }

    private init(name: String, methods: [Method], signals: KeyValuePairs<String, [String]>) {
        self.name = name
        self.methods = methods
        self.signals = signals
    }

    /// In the format of `org.freedesktop.DBus.Introspectable`.
    var xml: String {
        func arguments(_ types: [String], _ rest: String = "") -> String {
            types.map { "<arg type=\"\($0)\"\(rest)/>" }.joined()
        }
        var members = methods.map {
            "<method name=\"\($0.name)\">\(arguments($0.takes, " direction=\"in\""))"
                + "\(arguments($0.gives, " direction=\"out\""))</method>"
        }
        members += properties.map {
            "<property name=\"\($0)\" type=\"\($1)\" access=\"\(Self.writable.contains($0) ? "readwrite" : "read")\"/>"
        }
        members += signals.map { "<signal name=\"\($0)\">\(arguments($1))</signal>" }
        return "<interface name=\"\(name)\">\n\(members.joined(separator: "\n"))\n</interface>\n"
    }
}
