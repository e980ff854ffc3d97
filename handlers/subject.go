package handlers

import (
	"crypto/x509"
	"encoding/asn1"
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf16"
)

// SubjectName returns a certificate's subject as Kafka names its principal: in the form of RFC 2253,
// with every attribute, in the reverse of the order that the certificate has them. An attribute
// that the RFC has no keyword for, such as an email address, appears as its OID and its bytes in hex.
func SubjectName(cert *x509.Certificate) string {
	var levels []attributeSET
	if _, err := asn1.Unmarshal(cert.RawSubject, &levels); err != nil {
		return "#" + hex.EncodeToString(cert.RawSubject) // unlike any other subject's name
	}
	var names []string
	for _, level := range slices.Backward(levels) {
		var attributes []string
		for _, a := range level {
			attributes = append(attributes, a.String())
		}
		names = append(names, strings.Join(attributes, "+"))
	}
	return strings.Join(names, ",")
}

// attributeSET is one level of a subject. Package asn1 knows a set by the end of its type's name.
type attributeSET []attribute

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

var attributeKeywords = map[string]string{
	"2.5.4.3":                    "CN",
	"2.5.4.6":                    "C",
	"2.5.4.7":                    "L",
	"2.5.4.8":                    "ST",
	"2.5.4.9":                    "STREET",
	"2.5.4.10":                   "O",
	"2.5.4.11":                   "OU",
	"0.9.2342.19200300.100.1.1":  "UID",
	"0.9.2342.19200300.100.1.25": "DC",
}

func (a attribute) String() string {
	keyword, known := attributeKeywords[a.Type.String()]
	if !known {
		keyword = a.Type.String()
	}
	if text, isText := a.text(); known && isText {
		return keyword + "=" + escapeAttribute(text)
	}
	return keyword + "=#" + hex.EncodeToString(a.Value.FullBytes)
}

func (a attribute) text() (text string, isText bool) {
	raw := a.Value.Bytes
	switch a.Value.Tag {
	case asn1.TagUTF8String, asn1.TagPrintableString, asn1.TagIA5String:
		return string(raw), true
	case asn1.TagT61String: // taken as Latin-1, as everybody does
		var letters []rune
		for _, b := range raw {
			letters = append(letters, rune(b))
		}
		return string(letters), true
	case asn1.TagBMPString:
		var units []uint16
		for i := 0; i+1 < len(raw); i += 2 {
			units = append(units, uint16(raw[i])<<8|uint16(raw[i+1]))
		}
		return string(utf16.Decode(units)), true
	default:
		return "", false
	}
}

// escapeAttribute escapes what Java does, which is a little more than the RFC requires.
func escapeAttribute(text string) string {
	const blanks = " \r"
	start := len(text) - len(strings.TrimLeft(text, blanks))
	end := len(strings.TrimRight(text, blanks))
	var escaped strings.Builder
	for i, letter := range text {
		switch {
		case letter == 0:
			escaped.WriteString(`\00`)
			continue
		case i < start || i >= end || strings.ContainsRune(`,=+<>#;"\`, letter):
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(letter)
	}
	return escaped.String()
}

// goSpelling returns a subject as package pkix writes it. That keeps only one common name and one
// serial number, so whole is false if it leaves out part of what tells this subject from others.
func goSpelling(cert *x509.Certificate) (name string, whole bool) {
	subject := cert.Subject
	const commonName, serialNumber = "2.5.4.3", "2.5.4.5"
	counts := make(map[string]int)
	for _, a := range subject.Names {
		counts[a.Type.String()]++
	}
	keepsAll := func(oid, value string) bool { return counts[oid] == 0 || counts[oid] == 1 && value != "" }
	return subject.String(), keepsAll(commonName, subject.CommonName) && keepsAll(serialNumber, subject.SerialNumber)
}
