/// The starts of the aliases whose keys an adapter has sign whatever it is handed.
package enum AdapterPrefix: String, CaseIterable {
    case ssh = "ssh/"
    case pkcs11 = "pkcs11/"
}
