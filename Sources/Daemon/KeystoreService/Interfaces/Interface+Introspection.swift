import KeystoreAPI
import KeystoreJSON

extension Interface {
    /// org.varlink.service, which describes itself and `others`.
    static func introspection(of others: [Interface]) -> Interface {
        let name: String = "org.varlink.service"
        let descriptions: [(name: String, text: String)] =
            [(name, introspectionDescription)] + others.map { ($0.name, $0.description) }
        let info: JSON = JSON([
            "vendor": "keystored", "product": "keystored", "version": Release.version, "url": "man:keystored(8)",
            "interfaces": descriptions.map(\.name),
        ])
        return Interface(
            name: name, description: introspectionDescription,
            methods: [
                "GetInfo": { _ in { info } },
                "GetInterfaceDescription": { parameters in
                    let wanted: String = try parameters.fields.required("interface")
                    guard let text: String = descriptions.first(where: { $0.name.isIdentical(to: wanted) })?.text else {
                        throw KeystoreError.interfaceNotFound(
                            interface: String(decoding: wanted.utf8.prefix(255), as: UTF8.self))
                    }
                    return { JSON(["description": text]) }
                },
            ])
    }

    private static let introspectionDescription: String = String(
        decoding: PackageResources.org_varlink_service_varlink, as: UTF8.self)
}
