import JSON
import KeystoreAPI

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

    private static let introspectionDescription: String = """
        # What every Varlink service offers. InvalidParameter and PermissionDenied also carry a reason, in words.
        interface org.varlink.service

        method GetInfo() -> (vendor: string, product: string, version: string, url: string, interfaces: []string)

        method GetInterfaceDescription(interface: string) -> (description: string)

        error InterfaceNotFound(interface: string)
        error MethodNotFound(method: string)
        error MethodNotImplemented(method: string)
        error InvalidParameter(parameter: string, reason: ?string)
        error PermissionDenied(reason: ?string)
        error ExpectedMore()

        """
}
