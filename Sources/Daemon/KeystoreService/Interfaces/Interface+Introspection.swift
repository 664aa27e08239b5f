import KeystoreAPI
import KeystoreCore
import KeystoreJSON

extension Interface {
    /// What every Varlink service offers.
    static let introspection: Interface = Interface(
        "org.varlink.service", file: PackageResources.org_varlink_service_varlink,
        [
            "GetInfo": Handler(EmptyRequest.self) { _, _ in
                JSON([
                    "vendor": "keystored", "product": "keystored", "version": Release.version,
                    "url": "man:keystored(8)",
                    "interfaces": all.map(\.name),
                ])
            },
            "GetInterfaceDescription": Handler(DescriptionRequest.self) { request, _ in
                guard let interface = all.first(where: { $0.name.isIdentical(to: request.name) }) else {
                    throw KeystoreError.interfaceNotFound(
                        interface: String(decoding: request.name.utf8.prefix(255), as: UTF8.self))
                }
                return JSON(["description": interface.description])
            },
        ])
}

private struct DescriptionRequest: Request {
    let name: String

    init(from fields: inout Fields) throws { name = try fields.required("interface") }
}
